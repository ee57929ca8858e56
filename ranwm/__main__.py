from ranwm.cli import main

main()

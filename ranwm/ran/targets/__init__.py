"""What slices are promised: how much of it they got, and whether it can be had."""

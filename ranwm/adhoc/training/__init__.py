"""What both learned systems share: offline data, fitting, imagined rounds and PPO."""

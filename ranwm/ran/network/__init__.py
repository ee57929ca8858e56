"""Controllers on a network that is not our simulator: KPI reports in, commands out."""

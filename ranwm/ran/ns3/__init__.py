"""Controllers in closed loop on ns-3's LTE, which runs as a separate, optional process."""

"""The reference planner and its dose engine. They estimate metrics, and are not for treatment."""

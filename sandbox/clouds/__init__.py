"""Stand-ins for the clouds. Each follows the cloud's published contract; none has been compared with it."""

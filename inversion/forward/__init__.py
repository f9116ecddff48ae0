"""Forward models: from optical properties to log reflectance and its derivatives."""

"""What arrives, from any file, feed or foreign table, is stored as it was meant."""

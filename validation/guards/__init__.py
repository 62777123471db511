"""What stops or gates a deploy."""

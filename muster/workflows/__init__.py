"""What the commands do. Each joins the packages below, and parses no arguments."""

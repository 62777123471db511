"""Find and run programs such as `pulumi` and `helm`, always as a list of arguments and never through a shell."""

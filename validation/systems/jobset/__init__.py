"""jobset"""

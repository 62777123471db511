"""yunikorn"""

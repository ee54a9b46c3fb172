"""What arms pay: reward families, and the laws of an instance."""

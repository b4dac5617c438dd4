"""The protocols that devices speak. A front turns one into a session's terms, and back."""

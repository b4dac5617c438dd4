"""The user's own code on a call, and the tools that it and the model can use."""

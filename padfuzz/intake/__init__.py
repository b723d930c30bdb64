"""Reading the models and inputs that users bring."""

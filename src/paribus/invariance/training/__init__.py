"""Networks trained across environments: one loop, and the objectives that it minimises."""

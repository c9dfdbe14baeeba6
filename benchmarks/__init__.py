"""`make bench`: what durability costs. docs/performance.md has the method and the current figures."""

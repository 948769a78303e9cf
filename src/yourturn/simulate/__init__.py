"""Simulated engines and traffic, in virtual time or over real HTTP."""

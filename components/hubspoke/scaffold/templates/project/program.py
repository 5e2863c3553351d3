"""Declares the fleet that the selected stack's file in stacks/ describes."""

import hubspoke

hubspoke.Fleet.from_config()

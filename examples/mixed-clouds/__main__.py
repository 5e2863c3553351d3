"""The stack files beside this one say everything."""

import hubspoke

hubspoke.Fleet.from_config()

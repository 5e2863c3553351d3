"""The annotations that hubspoke writes. Hubs hold these keys, so they never change."""

from hubspoke.rules.names import PREFIX

OWNER = PREFIX + "owner"
"""`project/stack` of the stack that declares the object."""

KEY = PREFIX + "key"
RESOURCE = PREFIX + "resource"
"""The declaring component's URN without stack and project, by which a rename is noticed."""

RETAINED = PREFIX + "retained"
"""Its stack will not delete it, so another may take it over."""

REMOVAL = PREFIX + "removal-allowed"
ACCESS = PREFIX + "access"
ROTATION = PREFIX + "rotation"
TOKEN_ISSUED = PREFIX + "token-issued"
TOKEN_GENERATION = PREFIX + "token-generation"

# What a cluster Secret's masked data holds, for readers of a preview.
NAME = PREFIX + "name"
SERVER = PREFIX + "server"
SCOPE = PREFIX + "scope"
AUTH = PREFIX + "auth"
TLS = PREFIX + "tls"
SERVER_NAME = PREFIX + "server-name"
PROXY = PREFIX + "proxy"
PROJECT = PREFIX + "project"
SHARD = PREFIX + "shard"

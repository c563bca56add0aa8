# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# The fix for a leak in the iWARP connection manager, which races.sh runs into.

# An event that is dropped still owns its copy of the private data.
s/pr_debug("dropping event %d\\n", levent.event);/if (levent.private_data_len \&\& (levent.event == IW_CM_EVENT_CONNECT_REQUEST || levent.event == IW_CM_EVENT_CONNECT_REPLY)) kfree(levent.private_data);/

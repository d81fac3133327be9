"""Records of runs that are not spans: message histories, and agentsnap goldens."""

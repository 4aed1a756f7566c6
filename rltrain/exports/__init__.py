"""`rltrain export`: a policy as a file that needs neither torch nor rltrain."""

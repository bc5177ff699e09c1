"""larder beside nginx, Varnish and Traffic Server, in one run on one machine.

The server has one worker on the first core. The client and the origin share the second, so the
client often limits requests a second, and the usual figure is the server's CPU time a request,
over all its processes. The servers take turns within a row, and the median run is reported. A run
counts only if every answer was whole and the origin's own count agrees with what the row claims.
"""

"""Join models as members, and merge members into one ensemble where that keeps the scores."""

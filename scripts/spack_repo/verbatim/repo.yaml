repo:
  namespace: verbatim
  api: v2.0

slicerMacroBuildScriptedModule(
  NAME ConformalBounds
  SCRIPTS ConformalBounds.py
  WITH_GENERIC_TESTS
  )

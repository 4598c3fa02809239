# Stands in for a built Slicer, and uses its real macros from the sources of Slicer and CTK.
set(Slicer_USE_PYTHONQT ON)
set(Slicer_QTSCRIPTEDMODULES_LIB_DIR lib/qt-scripted-modules)
set(Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR ${Slicer_QTSCRIPTEDMODULES_LIB_DIR})
set(CTK_CMAKE_DIR ${CTK_SOURCE}/CMake)
include(${CTK_CMAKE_DIR}/ctkFunctionExtractOptimizedLibrary.cmake)
include(${CTK_CMAKE_DIR}/ctkMacroCompilePythonScript.cmake)
include(${SLICER_SOURCE}/CMake/SlicerMacroBuildScriptedModule.cmake)

# Packaging needs a built Slicer, so those steps do nothing.
file(WRITE ${CMAKE_BINARY_DIR}/nothing.cmake "")
foreach(step Slicer_USE_FILE Slicer_EXTENSION_GENERATE_CONFIG Slicer_EXTENSION_CPACK)
  set(${step} ${CMAKE_BINARY_DIR}/nothing.cmake)
endforeach()

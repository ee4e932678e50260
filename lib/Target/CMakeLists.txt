add_library(GraftTarget Attributes.cpp Declarations.cpp Json.cpp Program.cpp Signatures.cpp)
graft_configure_compiler_target(GraftTarget)
target_link_libraries(GraftTarget PUBLIC GraftDialect)

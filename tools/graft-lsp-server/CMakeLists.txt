add_executable(graft-lsp-server graft-lsp-server.cpp)
graft_configure_compiler_target(graft-lsp-server)
graft_host_plugins(graft-lsp-server)

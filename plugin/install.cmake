# What `cmake --install` does with the plugin. `--component aws-ofi-nccl` adds that plugin's names.
add_library(ironrail-other-name OBJECT abi/other_name.c)

function(add_other_name name)
  add_library(${name} SHARED $<TARGET_OBJECTS:ironrail-other-name>)
  target_link_libraries(${name} PRIVATE nccl-net-ironrail)
  target_link_options(${name} PRIVATE LINKER:--no-as-needed)
  # Not beside the plugin, where NCCL would find them in a build that is merely on the library path.
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/other-names)
  install(TARGETS ${name} LIBRARY ${ARGN})
endfunction()

install(TARGETS nccl-net-ironrail LIBRARY)
add_other_name(nccl-tuner-ironrail)

set(opt_in COMPONENT aws-ofi-nccl EXCLUDE_FROM_ALL)
install(TARGETS nccl-net-ironrail LIBRARY ${opt_in})
foreach(name nccl-net nccl-net-ofi nccl-net-aws-ofi nccl-tuner-ofi nccl-tuner-aws-ofi nccl-ofi-tuner)
  add_other_name(${name} ${opt_in})
endforeach()

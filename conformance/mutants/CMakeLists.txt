# Each patch plants one bug in a copy of one engine file. Linked ahead of the simulated build, that
# copy takes the original's place in a command of its own, which only `ci/test mutants` builds.
file(GLOB patches CONFIGURE_DEPENDS *.patch)
add_custom_target(mutants)

foreach(patch ${patches})
  get_filename_component(name ${patch} NAME_WE)
  file(STRINGS ${patch} header REGEX "^\\+\\+\\+ ")
  string(REPLACE "+++ " ${PROJECT_SOURCE_DIR}/ original ${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${patch})
  add_custom_command(OUTPUT ${name}.c DEPENDS ${original} ${patch}
                     COMMAND patch --quiet --fuzz=0 --output=${name}.new ${original} ${patch}
                     COMMAND ${CMAKE_COMMAND} -E rename ${name}.new ${name}.c)
  foreach(call ${IRONRAIL_ALLOCATOR_CALLS})
    set_property(SOURCE ${name}.c APPEND PROPERTY COMPILE_DEFINITIONS ${call}=sim_plugin_${call})
  endforeach()

  add_executable(mutant-${name} EXCLUDE_FROM_ALL ${name}.c $<TARGET_OBJECTS:ironrail-main>)
  target_link_libraries(mutant-${name} PRIVATE ironrail-command)
  set_target_properties(mutant-${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mutants OUTPUT_NAME ${name})
  add_dependencies(mutants mutant-${name})
endforeach()

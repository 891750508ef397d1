# What is installed beside the plugin, and the packages. Installed files find each other by relative
# paths alone.
set_target_properties(ironrail PROPERTIES EXCLUDE_FROM_ALL FALSE)
install(TARGETS ironrail RUNTIME)

# The stand-ins of --machine and --gpu, where cli_sibling looks and the loader does not.
set(private ${CMAKE_INSTALL_LIBDIR}/ironrail)
install(TARGETS simefa-fi LIBRARY DESTINATION ${private}/efa)
if(TARGET sim-cuda)
  set_target_properties(sim-cuda PROPERTIES INSTALL_RPATH $ORIGIN/../efa)
  install(TARGETS sim-cuda LIBRARY DESTINATION ${private}/cuda NAMELINK_SKIP)
endif()

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(WARNING "There will be no man page: it is made by running the command, which takes "
                  "CMAKE_CROSSCOMPILING_EMULATOR")
else()
  add_custom_command(OUTPUT ironrail.1 DEPENDS ironrail make-man help-to-man.awk ironrail.1.in
                     COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/make-man ironrail.1 ${PROJECT_VERSION}
                             ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:ironrail>
                     VERBATIM)
  add_custom_target(man ALL DEPENDS ironrail.1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ironrail.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
install(FILES completion.bash RENAME ironrail
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES alerts.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/ironrail)
install(FILES ../README.md ../LICENSE copyright TYPE DOC)
install(DIRECTORY ../docs TYPE DOC)

include(packages.cmake)

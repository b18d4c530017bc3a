# What "cmake --install" and both packages bring besides the command and the library.
find_program(LOCKFILTER_LOWDOWN lowdown REQUIRED)
set(docs ${PROJECT_SOURCE_DIR}/docs)
add_custom_command(OUTPUT lockfilter.1 lockfilter.7
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-manual ${docs} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:lockfilter_cli>
  DEPENDS lockfilter_cli make-manual ${docs}/reference/commands.md ${docs}/reference/language.md
    ${docs}/reference/locks.md ${docs}/internals/mechanisms.md
  VERBATIM)
add_custom_target(lockfilter_manual ALL DEPENDS lockfilter.1 lockfilter.7)
foreach(section 1 7)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lockfilter.${section} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()

install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
install(DIRECTORY ${docs} TYPE DOC)
install(FILES ../../examples/own_event.cpp ../../examples/per_cpu.c DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
install(TARGETS stalls DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/lockfilter) # for the tutorial
install(FILES completion.bash RENAME lockfilter DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completion.zsh RENAME _lockfilter DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions COMPONENT zsh)
install(FILES lockfilter.dashboard.json lockfilter.rules.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/lockfilter)
# Nothing enables it. systemd looks for the command in /usr/local/bin and /usr/bin.
install(FILES lockfilter-watch.service DESTINATION lib/systemd/system)

if(LOCKFILTER_PACKAGES)
  include(Packages.cmake)
endif()

# cmake -DPROGRAM=... -DPAGE=... -P tutorial.cmake fails unless the program prints what the page's `text` blocks show.
file(READ ${PAGE} rest)
set(shown "")
while(rest MATCHES "```text\n([^`]*)```(.*)")
  string(APPEND shown "${CMAKE_MATCH_1}")
  set(rest "${CMAKE_MATCH_2}")
endwhile()

execute_process(COMMAND ${PROGRAM} OUTPUT_VARIABLE printed COMMAND_ERROR_IS_FATAL ANY)
if(NOT printed STREQUAL shown)
  message(NOTICE "The page shows:\n${shown}\nIts program printed:\n${printed}")
  message(FATAL_ERROR "${PAGE} does not show what its program prints")
endif()

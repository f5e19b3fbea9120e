# Script mode: writes OUTPUT, a C file that holds every shader below FOLDER, by its file's
# name (src/kernels/sources.h).
file(GLOB_RECURSE shaders "${FOLDER}/*.kernel")
set(arrays "")
set(rows "")
foreach(path IN LISTS shaders)
  get_filename_component(name "${path}" NAME_WE)
  file(READ "${path}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND arrays "static const unsigned char text_${name}[] = {${bytes}0};\n")
  string(APPEND rows "    {\"${name}\", text_${name}},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"kernels/sources.h\"\n${arrays}"
     "const shader_source shader_sources[] = {\n${rows}    {0, 0},\n};\n")

# One program behind three doors: see door.h.
get_target_property(build stridewise_cargo CARGO_BUILD)
get_target_property(c_library stridewise::stridewise IMPORTED_LOCATION)
cmake_path(REPLACE_FILENAME c_library examples/librust_door.a OUTPUT_VARIABLE rust_library)
add_custom_target(rust_door_cargo COMMAND ${build} --example rust_door BYPRODUCTS "${rust_library}" VERBATIM)

add_compile_options(-Os -Wno-unused-parameter)
add_link_options(LINKER:--gc-sections LINKER:-z,noexecstack)
add_executable(no_door measure.c no_door.c)
add_executable(c_door measure.c c_door.c)
target_link_libraries(c_door stridewise::stridewise)
add_executable(rust_door measure.c)
target_link_libraries(rust_door "${rust_library}")
add_dependencies(rust_door rust_door_cargo)

if(CMAKE_CROSSCOMPILING)
    add_test(NAME compare COMMAND "${Python3_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/compare.py"
        "${c_library}" ${CMAKE_CROSSCOMPILING_EMULATOR})
else()
    add_custom_target(time_doors COMMAND ${CMAKE_COMMAND} -E echo C COMMAND c_door
        COMMAND ${CMAKE_COMMAND} -E echo Rust COMMAND rust_door)
endif()

# Defines the target `stridewise::stridewise`, which Cargo builds. See docs/c.md.
cmake_minimum_required(VERSION 3.20)
project(stridewise LANGUAGES C)

set(STRIDEWISE_RUST_TARGET "" CACHE STRING "Rust's name for the target; empty for this machine")
set(STRIDEWISE_PROFILE release CACHE STRING "`release` for speed, or `small` for size")
set(STRIDEWISE_CARGO_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds")
set(STRIDEWISE_FEATURES "" CACHE STRING "`dsp` or `helium`, for a thumbv8m.main core that has it")
option(STRIDEWISE_RANK_5 "Take tensors of rank 5 on a microcontroller too" OFF)
find_program(CARGO cargo REQUIRED)

set(build "${CARGO}" build --locked --package stridewise-c --profile "${STRIDEWISE_PROFILE}"
    --manifest-path "${CMAKE_CURRENT_SOURCE_DIR}/Cargo.toml" --target-dir "${STRIDEWISE_CARGO_DIR}")
if(STRIDEWISE_RUST_TARGET)
    list(APPEND build --target "${STRIDEWISE_RUST_TARGET}")
elseif(CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "Set STRIDEWISE_RUST_TARGET, for example to thumbv7em-none-eabihf")
endif()
if(STRIDEWISE_FEATURES)
    list(APPEND build --features "${STRIDEWISE_FEATURES}")
endif()
if(STRIDEWISE_RANK_5)
    list(APPEND build --features rank-5)
endif()

cmake_path(APPEND STRIDEWISE_CARGO_DIR ${STRIDEWISE_RUST_TARGET} "${STRIDEWISE_PROFILE}"
    "${CMAKE_STATIC_LIBRARY_PREFIX}stridewise_c${CMAKE_STATIC_LIBRARY_SUFFIX}" OUTPUT_VARIABLE archive)
add_custom_target(stridewise_cargo COMMAND ${build} BYPRODUCTS "${archive}" USES_TERMINAL VERBATIM)
set_target_properties(stridewise_cargo PROPERTIES CARGO_BUILD "${build}")

add_library(stridewise::stridewise STATIC IMPORTED GLOBAL)
add_dependencies(stridewise::stridewise stridewise_cargo)
set_target_properties(stridewise::stridewise PROPERTIES IMPORTED_LOCATION "${archive}")
target_include_directories(stridewise::stridewise INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")

# The archive is one object with a section for each function, so this is what drops the unused ones.
if(APPLE)
    target_link_options(stridewise::stridewise INTERFACE LINKER:-dead_strip)
elseif(NOT WIN32)
    # GNU ld warns where Rust's objects speak of the stack and newlib's do not, unless it is told.
    target_link_options(stridewise::stridewise INTERFACE LINKER:--gc-sections LINKER:-z,noexecstack)
endif()
if(UNIX)
    find_package(Threads REQUIRED)
    target_link_libraries(stridewise::stridewise INTERFACE ${CMAKE_THREAD_LIBS_INIT} ${CMAKE_DL_LIBS} m)
endif()

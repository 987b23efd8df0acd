# A Cortex-M4 on QEMU's mps2-an386, with newlib, which prints and exits through semihosting.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16")
set(CMAKE_EXE_LINKER_FLAGS_INIT "--specs=rdimon.specs -T \"${CMAKE_CURRENT_LIST_DIR}/memory.ld\"")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-system-arm -M mps2-an386 -icount shift=7,sleep=off
    -display none -monitor none -serial none -semihosting-config enable=on,target=native -kernel)
set(STRIDEWISE_RUST_TARGET thumbv7em-none-eabihf CACHE STRING "")
set(STRIDEWISE_PROFILE small CACHE STRING "")

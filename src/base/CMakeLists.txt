# The recorder with experiments links this into other people's programs. So only unicode/, which it does not use, may
# call more than the standard library.
add_layer(base)
find_package(ICU REQUIRED COMPONENTS uc i18n)
target_link_libraries(opscope_base PRIVATE ICU::uc ICU::i18n)

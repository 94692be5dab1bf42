# Defines each optional target whose packages are here. None of them is required.

# In a function, so that the searches leave the caller's variables alone.
function(tidegate_find_adapters)
    # Within tidegate's own project, the targets are also for a parent that did add_subdirectory.
    macro(tidegate_add_adapter name)
        if(TARGET tidegate)
            add_library(tidegate_${name} INTERFACE)
            add_library(tidegate::${name} ALIAS tidegate_${name})
            set(adapter tidegate_${name})
        else()
            add_library(tidegate::${name} INTERFACE IMPORTED)
            set(adapter tidegate::${name})
        endif()
        target_link_libraries(${adapter} INTERFACE tidegate::tidegate ${ARGN})
    endmacro()

    if(NOT TARGET tidegate::s3)
        find_package(CURL 7.68 QUIET)
        find_package(OpenSSL 3 QUIET COMPONENTS Crypto)
        find_package(pugixml 1.11 CONFIG QUIET)
        find_path(INIH_INCLUDE_DIR ini.h)
        find_library(INIH_LIBRARY inih)
        if(CURL_FOUND AND OpenSSL_FOUND AND pugixml_FOUND AND INIH_INCLUDE_DIR AND INIH_LIBRARY)
            tidegate_add_adapter(s3 CURL::libcurl OpenSSL::Crypto pugixml::pugixml ${INIH_LIBRARY})
            target_include_directories(${adapter} SYSTEM INTERFACE ${INIH_INCLUDE_DIR})
        endif()
    endif()

    if(NOT TARGET tidegate::s5cmd)
        find_package(nlohmann_json 3 CONFIG QUIET)
        if(nlohmann_json_FOUND)
            tidegate_add_adapter(s5cmd nlohmann_json::nlohmann_json)
        endif()
    endif()
endfunction()

tidegate_find_adapters()

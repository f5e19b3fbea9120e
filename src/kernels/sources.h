/* The files of shaders/, which cmake/embed_shaders.cmake turns into C. */
#ifndef YOKE_KERNELS_SOURCES_H
#define YOKE_KERNELS_SOURCES_H

typedef struct shader_source {
    const char *name; /* the file's, without ".kernel" */
    const unsigned char *text;
} shader_source;

/* Ends with a NULL name. */
extern const shader_source shader_sources[];

#endif

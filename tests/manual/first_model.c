/* The page's blocks are the whole program. */
#include "first_model/1.inc"
#include "first_model/2.inc"
#include "first_model/3.inc"
#include "first_model/4.inc"

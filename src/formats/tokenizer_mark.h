/* Telling whether a file of tokens was made with a model's tokenizer. `python -m yoke.text` puts
 * the CRC-32 of its tokenizer.json into the metadata entry "yoke.tokenizer", as eight hex digits.
 */
#ifndef YOKE_FORMATS_TOKENIZER_MARK_H
#define YOKE_FORMATS_TOKENIZER_MARK_H

#include <stdbool.h>

/* Whether the file `data`, or a file directly in the folder `data`, has the mark of another
 * tokenizer.json than that in `model_folder`. It is false if either side cannot be read, or says
 * nothing of its tokenizer. */
bool tokenizer_mark_differs(const char *data, const char *model_folder);

#endif

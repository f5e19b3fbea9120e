/* Two models that know nothing of each other, or of devices. */
#ifndef YOKE_EXAMPLES_PARTS_H
#define YOKE_EXAMPLES_PARTS_H

#include <yoke/yoke.h>

/* pictures [B, 3, H, W] to features [B, width] */
yk_tensor backbone(yk_tensor pictures);

/* features [B, width] to logits [B, classes] */
yk_tensor classifier(yk_tensor features, int64_t classes);

#endif

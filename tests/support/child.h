/* Testing what ends a process. */
#ifndef YOKE_TESTS_CHILD_H
#define YOKE_TESTS_CHILD_H

/* Runs `action` in a forked process, which must fail and print `expected`. A driver's threads do
 * not survive a fork, so the caller has no device open. */
void assert_child_fails(void (*action)(void), const char *expected);

#endif

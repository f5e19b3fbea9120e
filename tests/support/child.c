#include "support/child.h"

#include "support/testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void run_child(void (*action)(void), FILE *output) {
    dup2(fileno(output), STDOUT_FILENO);
    dup2(fileno(output), STDERR_FILENO);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* or a failed assertion would go on to the next test */
    action();
    exit(EXIT_SUCCESS);
}

void assert_child_fails(void (*action)(void), const char *expected) {
    FILE *output = tmpfile();
    assert_non_null(output);
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        run_child(action, output);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    char printed[8192];
    rewind(output);
    printed[fread(printed, 1, sizeof printed - 1, output)] = '\0';
    fclose(output);
    assert_contains(printed, expected);
    assert_int_not_equal(status, 0);
}

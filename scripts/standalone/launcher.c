/* The self-contained build's `envcheck`: starts the Python that lies beside it.
 *
 * The variables that steer the loader and Python are meant for the target, so they cross into our Python under other
 * names, and start.py gives them back. A shell script could not do this: a shell is itself subject to them, adds and
 * drops variables, and is absent from some images. This is linked statically, so that none of them acts on it.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define HIDDEN "ENVCHECK_HIDDEN_"

static _Noreturn void stop(const char *what, const char *why) {
    fprintf(stderr, "envcheck: cannot start %s: %s\n", what, why);
    exit(2);
}

static char *joined(const char *first, const char *second) {
    char *whole;
    if (asprintf(&whole, "%s%s", first, second) < 0) stop("Python", strerror(ENOMEM));
    return whole;
}

static int begins(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

int main(int argc, char **argv) {
    char folder[PATH_MAX];
    if (!realpath("/proc/self/exe", folder) && !realpath((const char *)getauxval(AT_EXECFN), folder))
        stop("Python", "cannot tell which folder this program is in");
    *strrchr(folder, '/') = 0;

    size_t count = 0;
    while (environ[count]) count++;
    char **variables = calloc(2 * count + 1, sizeof *variables), **words = calloc(argc + 4, sizeof *words);
    if (!variables || !words) stop("Python", strerror(ENOMEM));
    for (char **from = environ, **to = variables; *from; from++) {
        int hide = begins(*from, "LD_") || begins(*from, "PYTHON") || begins(*from, "__PYVENV_") || begins(*from, HIDDEN);
        if (!hide) *to++ = *from;
        if (hide || begins(*from, "LC_CTYPE=")) *to++ = joined(HIDDEN, *from); /* Python may overwrite that one */
    }

    char *python = words[0] = joined(folder, "/runtime/bin/python3"), *start = joined(folder, "/runtime/start.py");
    words[1] = "-B";
    words[2] = start;
    for (int index = 1; index < argc; index++) words[index + 2] = argv[index];
    if (access(python, F_OK) && errno == ENOENT) stop(python, "it is missing; copy or mount the whole folder");
    execve(python, words, variables);
    stop(python, errno == ENOENT ? "this system has no glibc, and the self-contained build needs 2.17 or later"
                                 : strerror(errno));
}

#include "screen.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

/* The alternate screen, with no cursor and no wrapping of long lines. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define CLEAR_LINE_AT "\033[%d;1H\033[K"

static struct termios saved;
static bool has_keyboard;
static int signal_fd = -1;

void screen_enter(void)
{
    static const int caught[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH};
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
        sigaddset(&signals, caught[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal_fd = signalfd(signal_fd, &signals, SFD_CLOEXEC);
    has_keyboard = tcgetattr(STDIN_FILENO, &saved) == 0;
    if (has_keyboard) {
        struct termios keys = saved;

        keys.c_lflag &= ~(ICANON | ECHO);
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    fputs(ENTER, stdout);
}

void screen_leave(void)
{
    screen_show(""); /* after a resize, tmux would keep some of it */
    fputs(LEAVE, stdout);
    fflush(stdout);
    if (has_keyboard)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved);
}

struct screen_size screen_size(void)
{
    struct winsize size = {};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct screen_size){size.ws_row ?: 24, size.ws_col ?: 80};
}

void screen_show(const char *lines)
{
    for (int row = 1, rows = screen_size().rows; row <= rows; row++) {
        int length = strcspn(lines, "\n");

        printf(CLEAR_LINE_AT "%.*s", row, length, lines);
        lines += length + (lines[length] == '\n');
    }
    fflush(stdout);
}

enum screen_event screen_wait(uint64_t deadline_ns)
{
    struct pollfd sources[] = {{signal_fd, POLLIN, 0},
                               {has_keyboard ? STDIN_FILENO : -1, POLLIN, 0}};
    struct signalfd_siginfo caught;
    uint64_t now = now_ns();
    char key;

    if (poll(sources, 2, deadline_ns > now ? (deadline_ns - now) / NS_PER_MS : 0) <= 0)
        return SCREEN_TIMEOUT;
    if (!sources[0].revents)
        return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q' ? SCREEN_QUIT
                                                                            : SCREEN_REDRAW;
    if (read(signal_fd, &caught, sizeof(caught)) < 0)
        return SCREEN_QUIT;
    if (caught.ssi_signo == SIGTSTP) {
        screen_leave();
        raise(SIGSTOP);
        screen_enter();
    }
    return caught.ssi_signo == SIGTSTP || caught.ssi_signo == SIGWINCH ? SCREEN_REDRAW
                                                                       : SCREEN_QUIT;
}

/* SPDX-License-Identifier: Apache-2.0 */
/* The grammar. A statement is a set of clauses in any order, each known by its first word. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/base/containers.h"
#include "plugin/base/quantity.h"
#include "plugin/faults/scanner.h"
#include "plugin/faults/script.h"

#define LONGEST_TIME (100 * IR_YEAR)
#define SHORTEST_PERIOD IR_US
#define FAULT_NAMES "down, drop, loss, reorder, duplicate, delay, slow, flap, pause or die"
#define EVERY "all every *"

enum {
    GREATEST_FACTOR = 1000000
};

enum clause {
    START,
    END,
    RANK,
    RAIL,
    DIRECTION,
    ADDRESS,
    FAULT,
    CLAUSES,
};

struct parser {
    struct ir_scanner scanner;
    struct ir_token token;
    struct ir_cause *why;

    /* Of the statement being read. */
    struct ir_fault fault;
    bool has[CLAUSES];
    bool until; /* the fault's duration is, for now, the time of its end */
};

static void advance(struct parser *parser)
{
    parser->token = ir_scan(&parser->scanner);
}

static struct ir_token peek(const struct parser *parser, unsigned distance)
{
    struct ir_scanner scanner = parser->scanner;
    struct ir_token token = parser->token;

    while (distance--)
        token = ir_scan(&scanner);
    return token;
}

/* `words` has spaces between them. */
static bool is_among(struct ir_token token, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + !!words[length])
        if (strlen(token.text) == length && !memcmp(token.text, words, length))
            return true;
    return false;
}

static bool take(struct parser *parser, const char *words)
{
    if (!is_among(parser->token, words))
        return false;
    advance(parser);
    return true;
}

static bool statement_is_over(const struct parser *parser)
{
    return parser->token.kind == IR_TOKEN_BREAK || parser->token.kind == IR_TOKEN_END;
}

static ir_status expected(struct parser *parser, const char *what)
{
    if (statement_is_over(parser))
        return ir_fail(parser->why, IR_INVALID, "expected %s, but the statement ends", what);
    return ir_fail(parser->why, IR_INVALID, "expected %s, but found '%s'", what,
                   parser->token.text);
}

static ir_status take_number(struct parser *parser, uint64_t unit, uint64_t least, uint64_t most,
                             const char *what, uint64_t *value)
{
    const struct ir_token *token = &parser->token;

    if (token->kind != IR_TOKEN_NUMBER ||
        !ir_parse_decimal(token->text, strlen(token->text), unit, most, value) || *value < least)
        return expected(parser, what);
    advance(parser);
    return IR_OK;
}

/* Only 0 needs no unit: "delay 5" could mean too many things. */
static ir_status take_time(struct parser *parser, uint64_t *time)
{
    static const char what[] = "a time such as 1.5s or 500ms, in whole nanoseconds up to 100 years";
    uint64_t unit = ir_time_unit(peek(parser, 1).text);
    ir_status status = take_number(parser, unit ? unit : IR_SECOND, 0, LONGEST_TIME, what, time);

    if (status)
        return status;
    if (unit)
        advance(parser);
    else if (*time)
        return expected(parser, "a unit of time (ns, us, ms, s, m, h or d) after the number");
    return IR_OK;
}

static ir_status take_chance(struct parser *parser)
{
    uint64_t chance;
    ir_status status = take_number(parser, IR_CERTAIN / 100, 0, IR_CERTAIN,
                                   "a chance from 0% to 100%, in steps of 0.0001%", &chance);

    if (status)
        return status;
    parser->fault.chance = (uint32_t)chance;
    return take(parser, "% percent") ? IR_OK : expected(parser, "'%' after the chance");
}

static ir_status take_factor(struct parser *parser)
{
    uint64_t factor;
    ir_status status = take_number(parser, 1, 1, GREATEST_FACTOR,
                                   "a whole factor from 1x to 1000000x, such as 10x", &factor);

    if (status)
        return status;
    parser->fault.factor = (uint32_t)factor;
    return take(parser, "x \u00d7 times") ? IR_OK : expected(parser, "'x' after the factor");
}

static ir_status take_delay(struct parser *parser)
{
    return take_time(parser, &parser->fault.time);
}

static ir_status take_period(struct parser *parser)
{
    take(parser, "every period");

    ir_status status = take_time(parser, &parser->fault.time);
    if (!status && parser->fault.time < SHORTEST_PERIOD)
        return ir_fail(parser->why, IR_INVALID, "expected a period of 1us or more");
    return status;
}

static const struct {
    const char *words;
    ir_status (*take_amount)(struct parser *parser);
} kinds[IR_FAULT_KINDS] = {
    [IR_FAULT_DOWN] = {"down", NULL},
    [IR_FAULT_DROP] = {"drop drops blackhole", NULL},
    [IR_FAULT_LOSS] = {"loss lose loses", take_chance},
    [IR_FAULT_REORDER] = {"reorder reorders reordering", take_chance},
    [IR_FAULT_DUPLICATE] = {"duplicate duplicates duplication dup", take_chance},
    [IR_FAULT_DELAY] = {"delay delays delayed", take_delay},
    [IR_FAULT_SLOW] = {"slow slows slower slowness", take_factor},
    [IR_FAULT_FLAP] = {"flap flaps flapping", take_period},
    [IR_FAULT_PAUSE] = {"pause pauses paused", NULL},
    [IR_FAULT_DIE] = {"die dies", NULL},
};

static enum ir_fault_kind kind_named(struct ir_token token)
{
    enum ir_fault_kind kind = 0;

    while (kind < IR_FAULT_KINDS && !is_among(token, kinds[kind].words))
        kind++;
    return kind;
}

static void skip_filler(struct parser *parser)
{
    while (take(parser, "a and by everything goes has is of on only packet packets silent silently "
                        "traffic with"))
        continue;
}

static ir_status claim(struct parser *parser, enum clause clause)
{
    static const char *const names[CLAUSES] = {
        [START] = "start",         [END] = "end",         [RANK] = "rank",   [RAIL] = "rail",
        [DIRECTION] = "direction", [ADDRESS] = "address", [FAULT] = "fault",
    };

    if (parser->has[clause])
        return ir_fail(parser->why, IR_INVALID,
                       "expected one %s in a statement; begin another with ';' or a new line",
                       names[clause]);
    parser->has[clause] = true;
    return IR_OK;
}

static ir_status read_end(struct parser *parser)
{
    if (take(parser, "forever"))
        return IR_OK;
    parser->until = !take(parser, "for");
    if (parser->until)
        advance(parser);
    else if (take(parser, "ever"))
        return IR_OK;
    return take_time(parser, &parser->fault.duration);
}

/* "to" is an end only here: "delay 1ms to 5ms" must not be read as one. */
static ir_status read_start(struct parser *parser)
{
    advance(parser);

    ir_status status = take_time(parser, &parser->fault.at);
    if (status || !is_among(parser->token, "to"))
        return status;
    status = read_end(parser);
    return status ? status : claim(parser, END);
}

/* "rail 1", "rail all" or "all rails". */
static ir_status read_choice(struct parser *parser, int most, const char *what, int *choice)
{
    bool every = take(parser, EVERY);
    uint64_t number;

    advance(parser);
    if (every || take(parser, "all *"))
        return IR_OK;
    if (strchr(parser->token.text, '.'))
        return expected(parser, what);

    ir_status status = take_number(parser, 1, 0, (uint64_t)most, what, &number);
    if (!status)
        *choice = (int)number;
    return status;
}

static ir_status read_rank(struct parser *parser)
{
    return read_choice(parser, INT_MAX, "a rank's number, or 'all'", &parser->fault.rank);
}

static ir_status read_rail(struct parser *parser)
{
    return read_choice(parser, IR_MAX_RAILS - 1, "a rail from 0 to 7, or 'all'",
                       &parser->fault.rail);
}

#define INCOMING "in incoming inbound"
#define OUTGOING "out outgoing outbound"

static ir_status read_direction(struct parser *parser)
{
    parser->fault.direction = is_among(parser->token, INCOMING) ? IR_INCOMING : IR_OUTGOING;
    advance(parser);
    return IR_OK;
}

/* "returns" is no filler, or "down and returns at 2s" would be read as a start. */
static ir_status read_address(struct parser *parser)
{
    take(parser, "returns");
    skip_filler(parser);
    if (!take(parser, "new"))
        return expected(parser, "'with new address' after 'returns' (an end is 'for' or 'until')");
    parser->fault.new_address = true;
    return take(parser, "address") ? IR_OK : expected(parser, "'address' after 'new'");
}

/* "loss 5%", or "5% loss". */
static ir_status read_fault(struct parser *parser)
{
    bool amount_first = parser->token.kind == IR_TOKEN_NUMBER;
    enum ir_fault_kind kind = kind_named(peek(parser, amount_first ? 2 : 0));

    if (kind == IR_FAULT_KINDS || (amount_first && !kinds[kind].take_amount))
        return expected(parser, "at, for, until, rank, rail or a fault (" FAULT_NAMES ")");
    if (!amount_first) {
        advance(parser);
        if (kind == IR_FAULT_SLOW)
            take(parser, "down");
        skip_filler(parser);
        if (kind == IR_FAULT_DROP && is_among(peek(parser, 1), "% percent"))
            kind = IR_FAULT_LOSS;
    }
    parser->fault.kind = kind;

    ir_status status = kinds[kind].take_amount ? kinds[kind].take_amount(parser) : IR_OK;
    if (!status && amount_first)
        advance(parser);
    return status;
}

static ir_status read_clause(struct parser *parser)
{
    static const struct {
        const char *words;
        ir_status (*read)(struct parser *parser);
    } clauses[CLAUSES] = {
        [START] = {"at after from", read_start},
        [END] = {"for until forever", read_end},
        [RANK] = {"rank ranks peer peers", read_rank},
        [RAIL] = {"rail rails", read_rail},
        [DIRECTION] = {INCOMING " " OUTGOING, read_direction},
        [ADDRESS] = {"new returns", read_address},
        [FAULT] = {"", read_fault},
    };
    enum clause clause = 0;

    if (is_among(parser->token, EVERY)) {
        clause = is_among(peek(parser, 1), clauses[RANK].words) ? RANK : RAIL;
        if (!is_among(peek(parser, 1), clauses[clause].words)) {
            advance(parser);
            return expected(parser, "'ranks' or 'rails'");
        }
    } else {
        while (clause < FAULT && !is_among(parser->token, clauses[clause].words))
            clause++;
    }

    ir_status status = clauses[clause].read(parser);
    return status ? status : claim(parser, clause);
}

/* What is wrong with clauses that are each right, or NULL. */
static const char *misfit(const struct parser *parser)
{
    const struct ir_fault *fault = &parser->fault;
    bool cuts = fault->kind == IR_FAULT_DOWN || fault->kind == IR_FAULT_DROP;

    if (!parser->has[FAULT])
        return "a fault: " FAULT_NAMES;
    if (parser->until && fault->duration < fault->at)
        return "an end that is not before the start";
    if (ir_fault_is_of_rank(fault) && (parser->has[RAIL] || parser->has[DIRECTION]))
        return "no rail or direction, since it is a whole rank that pauses or dies";
    if (fault->kind == IR_FAULT_DIE && fault->duration != IR_NEVER)
        return "no end to 'die'; a rank that comes back is 'pause'";
    if (parser->has[DIRECTION] && !ir_fault_has_direction(fault))
        return "no direction, since a rail is down both ways; 'drop' takes one";
    if (fault->new_address && (!cuts || fault->duration == IR_NEVER))
        return "'new address' only with a 'down' or a 'drop' that ends";
    return NULL;
}

static ir_status read_statement(struct parser *parser)
{
    parser->fault = (struct ir_fault){.line = parser->token.line,
                                      .duration = IR_NEVER,
                                      .rank = IR_EVERY,
                                      .rail = IR_EVERY,
                                      .direction = IR_DIRECTIONS};
    memset(parser->has, 0, sizeof(parser->has));
    parser->until = false;

    for (skip_filler(parser); !statement_is_over(parser); skip_filler(parser)) {
        ir_status status = read_clause(parser);
        if (status)
            return status;
    }
    if (misfit(parser))
        return ir_fail(parser->why, IR_INVALID, "expected %s", misfit(parser));
    if (parser->until)
        parser->fault.duration -= parser->fault.at;
    return IR_OK;
}

static ir_status read_version(struct parser *parser)
{
    uint64_t version;
    ir_status status = take_number(parser, 1, 1, UINT32_MAX, "a version such as 1", &version);

    if (status)
        return status;
    if (version > IR_SCRIPT_VERSION)
        return ir_fail(parser->why, IR_INVALID,
                       "expected version %d of the fault language; version %u needs a later "
                       "Ironrail",
                       IR_SCRIPT_VERSION, (unsigned)version);
    return statement_is_over(parser) ? IR_OK : expected(parser, "nothing after the version");
}

static ir_status append(struct ir_script *script, const struct ir_fault *fault,
                        struct ir_cause *why)
{
    bool full = !(script->count & (script->count - 1)); /* the room is a power of two */

    if (script->count == IR_SCRIPT_MAX_FAULTS)
        return ir_fail(why, IR_EXHAUSTED, "expected at most %d faults", IR_SCRIPT_MAX_FAULTS);
    if (full) {
        struct ir_fault *more =
            reallocarray(script->faults, ir_max(2 * script->count, 1), sizeof(*more));
        if (!more)
            return ir_no_memory(why);
        script->faults = more;
    }
    script->faults[script->count++] = *fault;
    return IR_OK;
}

static ir_status read_statements(struct parser *parser, struct ir_script *script)
{
    ir_status status = IR_OK;

    while (!status && parser->token.kind != IR_TOKEN_END) {
        if (parser->token.kind == IR_TOKEN_BREAK) {
            advance(parser);
        } else if (take(parser, "version")) {
            status = read_version(parser);
        } else {
            status = read_statement(parser);
            if (!status)
                status = append(script, &parser->fault, parser->why);
        }
    }
    return status;
}

ir_status ir_script_parse(const char *text, size_t length, struct ir_script *script,
                          struct ir_cause *why)
{
    struct parser parser = {.scanner = {text, text + length, 1}, .why = why};
    struct ir_script parsed = {0};

    if (length > IR_SCRIPT_MAX_BYTES)
        return ir_fail(why, IR_EXHAUSTED, "expected a script of at most %d bytes",
                       IR_SCRIPT_MAX_BYTES);
    if (memchr(text, '\0', length))
        return ir_fail(why, IR_INVALID,
                       "expected ASCII or UTF-8 text, but found a NUL byte, as in UTF-16");
    advance(&parser);

    ir_status status = read_statements(&parser, &parsed);
    if (status) {
        ir_cause_prefix(why, "line %u", parser.token.line);
        ir_script_free(&parsed);
        return status;
    }
    *script = parsed;
    return IR_OK;
}

void ir_script_free(struct ir_script *script)
{
    free(script->faults);
    *script = (struct ir_script){0};
}

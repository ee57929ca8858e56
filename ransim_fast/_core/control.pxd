# The line of delayed commands.
from .config cimport Command, Config
from .quotas cimport hold_quotas
from .rules cimport Rule
from .state cimport RULE_MEMORY, Control, Measurement, Network


cdef inline Command* commands_at(const Config* config, const Control* control, int tick) noexcept nogil:
    """The cells' commands that are, or will be, in effect during `tick`."""
    return control.line + tick % (config.delay_ticks + 1) * config.cells


cdef inline int command_cell(
    const Config* config, Rule rule, const float* theta, const Measurement* measured, float* memory,
    Command* command,
) noexcept nogil:
    """Run the rule for one cell and hold its command to the quotas. Returns the rule's fault."""
    cdef int fault = rule(theta, &config.setting, measured, memory, command)
    if fault:
        command[0] = config.warmup_command  # the engine must never serve a NaN
    elif config.has_quotas:
        hold_quotas(config, command)
    return fault


cdef inline Command* issue(
    const Config* config, Rule rule, const float* theta, int parameters, const Network* network,
    Control* control, int tick, int* faults,
) noexcept nogil:
    """Run the rule at the start of `tick`, on the tick before's measurements."""
    cdef Command* commands = commands_at(config, control, tick + config.delay_ticks)
    cdef int c
    for c in range(config.cells):
        faults[0] |= command_cell(config, rule, theta + c * parameters, &network.cells[c].measured,
                                  control.memory + c * RULE_MEMORY, &commands[c])
    return commands

# The line of delayed commands.
from .config cimport Command, Config
from .rules cimport Rule
from .state cimport RULE_MEMORY, Control, Network


cdef inline Command* commands_at(const Config* config, const Control* control, int tick) noexcept nogil:
    """The cells' commands that are, or will be, in effect during `tick`."""
    return control.line + tick % (config.delay_ticks + 1) * config.cells


cdef inline Command* issue(
    const Config* config, Rule rule, const float* theta, int parameters, const Network* network,
    Control* control, int tick, int* faults,
) noexcept nogil:
    """Run the rule at the start of `tick`, on the tick before's measurements."""
    cdef Command* commands = commands_at(config, control, tick + config.delay_ticks)
    cdef int c, fault
    for c in range(config.cells):
        fault = rule(theta + c * parameters, &config.setting, &network.cells[c].measured,
                     control.memory + c * RULE_MEMORY, &commands[c])
        if fault:
            faults[0] |= fault
            commands[c] = config.warmup_command  # the engine must never serve a NaN
    return commands
